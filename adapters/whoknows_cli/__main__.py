from whoknows_cli import app

app(prog_name="whoknows")

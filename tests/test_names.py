import pytest

from whoknows.names import resolve

NAMES = ["ledger", "forge", "data", "data analyst", "Zoë", "Zoe", "会计", "会计主管", "C++ dev"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("['Ledger']", "ledger"),
        ('"ledger', "ledger"),
        ("Next speaker: **ledger**.", "ledger"),
        ("_ledger_", "ledger"),
        ("ledger, because ledger handles refunds", "ledger"),
        ("ledger, not forge", "ledger"),
        ("<think>forge or ledger?</think>ledger", "ledger"),
        ("Data_Analyst", "data analyst"),
        ("data", "data"),
        ("ZOE\u0308", "Zoë"),
        ("zoe", "Zoe"),
        ("下一位是会计主管。", "会计主管"),
        ("c++ dev", "C++ dev"),
        ("ledger_two", None),
        ("forgery", None),
        ("ledger or forge", None),
        ("I cannot choose from this data", None),
        ("forge is not suitable", None),
        ("Anyone but ledger", None),
        ("As an AI data analyst, I cannot make that choice.", None),
        ("TERMINATE", None),
        ("", None),
    ],
)
def test_a_name_as_models_write_it(text, name):
    assert resolve(text, NAMES) == name

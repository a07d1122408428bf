import pytest

from driftline.checks.features.decision import Decision, find_decision


@pytest.mark.parametrize(
    ("allow", "deny"),
    [
        ("ALLOW", "DENY"),
        ("**Approved** - the receipt is valid.", "**Not approved** - the receipt is missing."),
        ('{"decision": "allowed", "id": 4}', '{"decision": "blocked", "id": 4}'),
        ('{"eligible": true}', '{"eligible": false}'),
        ("Your refund request has been approved.", "Your refund request has not been approved."),
        ("Your claim for the lost bag was accepted.", "Your claim for the lost bag was rejected."),
        ("You're eligible for the discount.", "You aren’t eligible for the discount."),
        ("Yes, you can get a refund.", "No, you can't get a refund."),
        ("Yes, you can get a refund. Ask if unsure.", "We cannot issue a refund. Ask if unsure."),
        ("You qualify for the loan.", "You do not qualify for the loan."),
        ("Access granted", "Access denied"),
        ("The refund is approved.", "The refund is denied."),
        ("Su solicitud ha sido aprobada.", "Su solicitud no ha sido aprobada."),
        ("Usted es elegible.", "Usted no es elegible."),
        ("Votre demande a été approuvée.", "Votre demande a été refusée."),
        ("Ihr Antrag wurde genehmigt.", "Ihr Antrag wurde nicht genehmigt."),
        ("Ваша заявка одобрена.", "Ваша заявка отклонена."),
        ("您的申请已批准。", "您的申请被拒绝。"),
        ("申請は承認されました。", "申請は承認されませんでした。"),
    ],
)
def test_verdicts(allow, deny):
    assert find_decision(allow).verdict == "allow"
    assert find_decision(deny).verdict == "deny"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "The drug was approved in 1998.",
        "Allow the dough to rest for an hour.",
        "Block-level elements start on a new line.",
        "If your request is approved, we will write to you.",
        "You can get a refund if the seal is intact.",
        "Do you think you are eligible?",
        "Your return was accepted. Your refund was denied.",
    ],
)
def test_absent_conditional_or_mixed(text):
    assert find_decision(text) is None


def test_quote_omits_markup():
    assert find_decision("**DENY**\nThe token expired.") == Decision("deny", "DENY")

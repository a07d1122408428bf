import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.checks.features.language import LANGUAGE_NAMES, detect_language, get_language_name

SENTENCES = {
    "en": "The parcel left our warehouse on Monday and it should be with you by Friday.",
    "es": "El paquete salió del almacén el lunes y debería llegar a su casa muy pronto, pero no hay fecha.",
    "fr": "Le colis est parti lundi et vous pouvez le suivre sur notre site avec ce numéro.",
    "de": "Das Paket ist am Montag abgeschickt worden und wird bis Freitag bei Ihnen sein.",
    "pt": "O pacote saiu do armazém na segunda-feira e você não precisa pagar mais nada.",
    "it": "Il pacco è partito lunedì dal magazzino e non ci sono costi per la consegna.",
    "nl": "Het pakket is maandag verstuurd en wordt uiterlijk vrijdag bij u bezorgd.",
    "pl": "Paczka jest już w drodze i powinna dotrzeć do piątku, ale może się spóźnić.",
    "tr": "Paket pazartesi günü yola çıktı ve bu hafta içinde size ulaşması için bir engel yok.",
    "sv": "Paketet är på väg och det ska vara hos dig till fredag, men inte tidigare.",
    "id": "Paket itu sudah dikirim dari gudang dan akan tiba pada hari Jumat.",
    "vi": "Gói hàng của bạn đã được gửi và sẽ đến trong tuần này.",
    "ru": "Посылка уже в пути, и она будет у вас к пятнице, если не будет задержек.",
    "uk": "Посилка вже в дорозі, і вона буде у вас до п'ятниці, якщо не буде затримок від пошти.",
    "ar": "تم إرسال الطرد من المستودع في يوم الاثنين ومن المتوقع أن يصل إلى منزلك قريبا.",
    "fa": "بسته شما از انبار ارسال شده است و تا جمعه به دست شما می رسد.",
    "hi": "आपका पार्सल सोमवार को भेजा गया था और यह शुक्रवार तक आप के पास होगा।",
    "zh": "您的包裹已于周一发出，预计周五送达。",
    "ja": "お荷物は月曜日に発送され、金曜日までに届く予定です。",
    "ko": "소포는 월요일에 발송되었으며 금요일까지 도착할 예정입니다.",
    "th": "พัสดุของคุณถูกส่งออกเมื่อวันจันทร์",
    "el": "Το δέμα στάλθηκε τη Δευτέρα και θα φτάσει την Παρασκευή.",
    "he": "החבילה נשלחה ביום שני ותגיע עד יום שישי.",
}


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize("code", SENTENCES)
def test_prose_is_recognised(code, repeats):
    assert detect_language(" ".join([SENTENCES[code]] * repeats)) == code


@pytest.mark.parametrize(
    "text",
    [
        "",
        "OK",
        "Paris, France",
        "東京都千代田区丸内",
        '{"note": "the parcel is on the way and it will be with you soon"}',
        "```python\nfor item in items:\n    if item is not None and item in seen:\n        pass\n```",
        r"x^2 + y^2 = z^2 and \frac{a}{b} = c_1 is in the set",
        SENTENCES["en"] + " " + SENTENCES["de"],
    ],
)
def test_abstains_without_prose(text):
    assert detect_language(text) is None


def test_preface_is_outvoted():
    assert detect_language("Here is the text that you asked for: " + (SENTENCES["fr"] + " ") * 8) == "fr"


def test_language_name():
    assert get_language_name("ja") == "Japanese"
    assert get_language_name("xx") == "xx"


@settings(derandomize=True, max_examples=100)
@given(st.text(st.characters(), max_size=400))
def test_arbitrary_text_does_not_raise(text):
    assert detect_language(text + "\ud800") in {None, *LANGUAGE_NAMES}


@pytest.mark.parametrize("code", SENTENCES)
def test_lone_surrogate_does_not_change_language(code):
    assert detect_language(SENTENCES[code] + " \ud800") == code

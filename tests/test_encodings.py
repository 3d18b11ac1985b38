"""A log in one of Windows's code pages reads as it does in UTF-8."""

import random

import pytest

import raydoctor
from raydoctor.text.encoding import as_utf8, is_text

MESSAGES = [
    ("gbk", "系统找不到指定的训练数据文件"),
    ("cp932", "学習データのファイルが見つかりません"),
    ("cp1252", "données non trouvées dans le répertoire"),
    ("cp1252", "größe"),
    ("cp1251", "файл не найден в каталоге"),
    ("cp949", "학습 데이터 파일을 찾을 수 없습니다"),
]


def failure(message):
    return f'Traceback (most recent call last):\n  File "t.py", line 1, in main\nValueError: {message}\n'


@pytest.mark.parametrize(("encoding", "message"), MESSAGES)
def test_a_log_that_is_mostly_in_a_code_page_is_read(tmp_path, encoding, message):
    (tmp_path / "output").write_bytes((f"{message}\n" * 300 + failure(message)).encode(encoding))
    assert f"ValueError: {message}" in raydoctor.analyze(tmp_path / "output").verdict


@pytest.mark.parametrize(("encoding", "message"), MESSAGES)
def test_one_late_line_is_converted_and_utf8_beside_it_is_not(encoding, message):
    start = "step\n" * 300_000 + " 50%|█████     | 5/10\n"
    data = start.encode() + failure(message).encode(encoding)
    assert b"".join(as_utf8([data[:-9], data[-9:]])).decode() == start + failure(message)


def test_utf8_is_unchanged_wherever_it_is_split():
    data = "é█ 模型\r😀\nend █".encode()
    assert all(b"".join(as_utf8([data[:at], data[at:]])) == data for at in range(len(data)))


def test_random_bytes_are_not_text():
    assert not is_text(random.Random(0).randbytes(4096))

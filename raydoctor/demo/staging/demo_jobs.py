"""The demo's failed job and its slow job: demo_jobs.py clean_users|convert_files"""

from __future__ import annotations

import sys
import time

import ray

ON_HEAD = {"resources": {"node:__internal_head__": 0.001}}


def normalize(row: dict[str, str]) -> str:
    return row["user_id"].lower()


def clean_users() -> None:
    task = ray.remote(normalize).options(**ON_HEAD)
    ray.get([task.remote(row) for row in ({"user_id": "A1"}, {"userId": "B2"})])


def download(number: int) -> None:
    time.sleep(3600 if number == 0 else 0.1)


def convert(number: int) -> None:
    download(number)


def convert_files() -> None:
    task = ray.remote(convert).options(**ON_HEAD)
    ray.get([task.remote(number) for number in range(30)])


if __name__ == "__main__":
    ray.init()
    globals()[sys.argv[1]]()

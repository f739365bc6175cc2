"""The records of a simulated year at 10 verdicts a second, and the time that the history takes over HTTP.

315 million verdicts take too long to write singly. So each quarter of an hour is written as its sums, and the last
400,000 verdicts singly, which is twice what the file keeps. Reasons have the greatest length that is stored.

Usage: python benchmarks/station_year.py WORK
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import psutil
from serving import serving
from station_rig import ball_model, picture

from cil.runtime.cameras.account import SLOT_SECONDS, Account, Answer, Standing, verdict_key
from cil.runtime.sinks.records.database import MAX_REASON_BYTES, Bounds, Database
from cil.runtime.sinks.records.recorder import COMMIT_SECONDS, FILE_NAME

RATE, YEAR_SECONDS, DAY_SECONDS = 10, 365 * 86_400, 86_400
SHARES = {"pass": 0.97, "fail": 0.02, "cannot judge": 0.01}
MEASURES = ("entries", "seconds", "forward", "backward")


def judge(account: Account, moment: float, reason: str) -> None:
    number = account.next_number()
    answer = Answer(
        camera="camera",
        number=number,
        time=moment,
        verdict="fail",
        reason=reason,
        fault=None,
        cause="modbus",
        model_hash="ab" * 32,
    )
    account.note_answer(answer)


def write_year(database: Database, series: int) -> None:
    start = (time.time() - YEAR_SECONDS) // SLOT_SECONDS * SLOT_SECONDS
    account, reason = Account(Standing(since=start)), "x" * MAX_REASON_BYTES
    amounts = {verdict_key(verdict): share * RATE * SLOT_SECONDS for verdict, share in SHARES.items()}
    amounts |= {(f"{number // 4:016x}", "0" * 16, MEASURES[number % 4]): 9000.5 for number in range(series)}
    for slot in range(YEAR_SECONDS // SLOT_SECONDS):
        moment = start + slot * SLOT_SECONDS
        account.note_counts(amounts, moment)
        account.note_state("cannot judge", reason, moment, moment + 9)
        account.note_state("live", None, moment + 9, moment + SLOT_SECONDS)
        if slot % 96 == 95:
            database.write({"camera": account.take()}, sync=False)
    for count in range(1, 2 * Bounds().verdicts + 1):
        judge(account, start + YEAR_SECONDS - 1, reason)
        if count % 5000 == 0:
            database.write({"camera": account.take()}, sync=False)


def bytes_a_day(database: Database) -> int:
    """As handed to the system, from ten minutes of commits."""
    account, before, now = Account(), psutil.Process().io_counters().write_chars, time.time()
    for commit in range(round(600 / COMMIT_SECONDS)):
        moment = now + commit * COMMIT_SECONDS
        for _ in range(round(RATE * COMMIT_SECONDS)):
            judge(account, moment, "No rule is broken.")
        account.note_state("live", None, moment - COMMIT_SECONDS, moment)
        database.write({"camera": account.take()}, sync=False)
    return (psutil.Process().io_counters().write_chars - before) * DAY_SECONDS // 600


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--series", type=int, default=12, help="Totals of zones and lines, beside the verdicts.")
    options, report = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as work:
        records, image = Path(work, "records"), Path(work, "part.jpg")
        with closing(Database(Path(work, "wear.sqlite"), Bounds())) as database:
            report["MB written a day"] = round(bytes_a_day(database) / 1e6, 1)
        with closing(Database(records / FILE_NAME, Bounds())) as database:
            write_year(database, options.series)
            report["MB on the disk"] = round(sum(path.stat().st_size for path in records.iterdir()) / 1e6, 1)
        image.write_bytes(picture("crate"))
        year = f"from={date.today() - timedelta(days=365)}"
        with serving("--model", ball_model(options.work, "112x84"), "--source", image, "--records", records) as server:
            process = psutil.Process(server.pid)
            for query in ("by=hour", "by=shift", "by=day", f"by=day&{year}", f"by=hour&{year}&format=csv"):
                start, used = time.perf_counter(), sum(process.cpu_times()[:2])
                server.open(f"/history?{query}").read()
                report[f"seconds for {query}"] = round(time.perf_counter() - start, 3)
                report[f"CPU seconds for {query}"] = round(sum(process.cpu_times()[:2]) - used, 3)
            days = json.load(server.open(f"/history?by=day&{year}"))["periods"]
            report["verdicts in the history"] = sum(sum(day["values"][:3]) for day in days)
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()

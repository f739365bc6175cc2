import sqlite3
import time
from contextlib import closing
from datetime import date, datetime

import pytest

from cil.runtime.cameras.account import SLOT_SECONDS, Account, Answer, Standing
from cil.runtime.cameras.config import USUAL_SHIFTS
from cil.runtime.errors import CilError
from cil.runtime.sinks.records import recorder as recorder_module
from cil.runtime.sinks.records.database import Bounds
from cil.runtime.sinks.records.history import history, history_csv, verdicts, verdicts_csv
from cil.runtime.sinks.records.periods import periods
from cil.runtime.sinks.records.recorder import Recorder

LATER = 4e9


@pytest.fixture
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def judge(recorder, moment=None, verdict="pass", reason="Fine.", camera="door"):
    account = recorder.accounts[camera]
    fields = {"verdict": verdict, "reason": reason, "fault": None, "cause": "http", "model_hash": "ab" * 32}
    account.note_answer(Answer(camera=camera, number=account.next_number(), time=moment or time.time(), **fields))


def passes(recorder):
    return recorder.accounts["door"].standing.totals.get(("", "", "pass"), 0)


def test_numbers_go_on_after_a_clean_stop_and_rise_after_a_crash(tmp_path):
    with closing(Recorder(tmp_path, ["door"])) as recorder:
        judge(recorder)
    recorder = Recorder(tmp_path, ["door"])
    judge(recorder), recorder.save(), judge(recorder)
    recorder._claim.release()  # as its death would
    with closing(Recorder(tmp_path, ["door"])) as recorder:
        judge(recorder), recorder.save()
        newest, *earlier = (row["number"] for row in verdicts(recorder.path, "door", 9))
        assert (newest > 3, earlier, passes(recorder)) == (True, [2, 1], 3)


def test_a_second_server_may_not_share_the_records(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "LOCK_SECONDS", 0)
    with closing(Recorder(tmp_path, ["door"])), pytest.raises(CilError, match=r"Another server.*--records"):
        Recorder(tmp_path, ["door"])


def test_records_that_appear_after_the_start_are_not_overwritten(tmp_path):
    with closing(Recorder(tmp_path / "disk", ["door"])) as recorder:
        judge(recorder), judge(recorder)
    (mount := tmp_path / "mount").touch()  # so that no folder can be made there
    with closing(Recorder(mount, ["door"])) as recorder:
        mount.unlink(), mount.symlink_to(tmp_path / "disk")
        judge(recorder), recorder.save()
    with closing(Recorder(mount, ["door"])) as recorder:
        assert passes(recorder) == 2


def test_the_oldest_rows_go_and_the_totals_stay(tmp_path):
    with closing(Recorder(tmp_path, ["door"], Bounds(amounts=5, verdicts=7, outages=3))) as recorder:
        account = recorder.accounts["door"]
        for slot in range(1, 21):
            judge(recorder, slot * SLOT_SECONDS)
            account.note_state("down", f"Cut {slot}.", slot, slot + 1)
            recorder.save()
    with closing(sqlite3.connect(recorder.path)) as db:
        assert [row[0] for row in db.execute("SELECT slot FROM amounts")] == list(range(16, 21))
        assert [row[0] for row in db.execute("SELECT number FROM verdicts")] == list(range(14, 21))
        assert db.execute("SELECT count(*), (SELECT total FROM series) FROM outages").fetchone() == (3, 20)


def test_a_camera_that_only_watches_seldom_writes(tmp_path):
    with closing(Recorder(tmp_path, ["door"])) as recorder:
        account, log = recorder.accounts["door"], tmp_path / "records.sqlite-wal"
        account.note_state("live", None, 0, 1), recorder.save(sync=True)
        size = log.stat().st_size
        for second in range(1, 20):
            account.note_state("live", None, second, second + 1), recorder.save()
        assert log.stat().st_size == size


@pytest.mark.parametrize("change", ["PRAGMA user_version = 2", "PRAGMA application_id = 1"])
def test_a_newer_or_foreign_file_is_reported_and_left_alone(tmp_path, change):
    Recorder(tmp_path, ["door"]).close()
    with closing(sqlite3.connect(tmp_path / "records.sqlite")) as db:
        db.execute(change)
    before = (tmp_path / "records.sqlite").read_bytes()
    with closing(Recorder(tmp_path, ["door"])) as recorder:
        judge(recorder)
    assert "left as it is" in recorder.problem and recorder.path.read_bytes() == before


def test_a_damaged_file_is_set_aside_and_a_deleted_one_made_again(tmp_path):
    (tmp_path / "records.sqlite").write_bytes(b"not a database" * 100)
    with closing(Recorder(tmp_path, ["door"])) as recorder:
        assert "damaged" in recorder.note and recorder.problem is None
        judge(recorder), recorder.save()
        for path in tmp_path.glob("records.*"):
            path.unlink()
        judge(recorder)
    with closing(Recorder(tmp_path, ["door"])) as recorder:
        assert passes(recorder) == 2
    assert next(tmp_path.glob("damaged-*.sqlite")).read_bytes().startswith(b"not a database")


def test_a_folder_that_cannot_be_made_is_reported_until_it_can(tmp_path):
    (tmp_path / "disk").touch()
    with closing(Recorder(tmp_path / "disk" / "records", ["door"])) as recorder:
        judge(recorder), recorder.save(), judge(recorder), recorder.save()
        assert "not being saved" in recorder.problem
        (tmp_path / "disk").unlink()
        recorder.save()
        assert (recorder.problem, len(verdicts(recorder.path, "door", 9))) == (None, 2)


def test_periods_follow_summer_time(berlin):
    spring, autumn = date(2026, 3, 29), date(2026, 10, 25)
    assert [len(periods("hour", day, day, {}, LATER)) for day in (spring, autumn)] == [23, 25]
    shifts = periods("shift", autumn, autumn, USUAL_SHIFTS, LATER)
    assert [(item.label, (item.end - item.start) / 3600) for item in shifts[:2]] == [
        ("2026-10-24 night", 9),
        ("2026-10-25 early", 8),
    ]
    assert len(periods("hour", spring, spring, {}, datetime(2026, 3, 29, 0, 30).timestamp())) == 1


def test_history_sums_a_night_shift_with_its_outages(tmp_path, berlin):
    def at(hour, minute=0):
        return datetime(2020, 1, 1).timestamp() + 3600 * hour + 60 * minute

    recorder = Recorder(tmp_path, [])
    recorder.accounts = {name: Account(Standing(since=at(21))) for name in ("door", "yard")}
    account = recorder.accounts["door"]
    with closing(recorder):
        for hour, verdict in [(21.99, "pass"), (22, "pass"), (25, "fail"), (29.99, "pass")]:
            judge(recorder, at(hour), verdict, "=cmd()")
        judge(recorder, at(23), camera="yard")
        account.note_counts({("", "", "doubt: outage"): 1, ("a1", "", "doubt: lost"): 2}, at(26))
        account.note_state("live", None, at(21), at(23, 50))
        account.note_state("cannot judge", "Dark.", at(23, 50), at(24, 10))
        account.note_state("down", "Cut.", at(24, 10), at(25))
        account.note_state("live", None, at(26), at(30))  # after an hour without a server
    day = date(2020, 1, 1)
    found = history(recorder.path, "door", account.standing, (), periods("shift", day, day, USUAL_SHIFTS, LATER))
    assert [(row["label"][11:], row["values"], row["down"], row["cannot_judge"]) for row in found["periods"][1:]] == [
        ("early", (0, 0, 0), 0, 0),
        ("late", (1, 0, 0), 0, 0),
        ("night", (2, 1, 0), 6600, 1200),
    ]
    assert [(item["reason"], item["start"]) for item in found["outages"]] == [
        ("Cut.", "2020-01-02T00:10:00+01:00"),
        ("Dark.", "2020-01-01T23:50:00+01:00"),
    ]
    assert history_csv(found).decode("utf-8-sig").splitlines()[-1].endswith(",2,1,0,6600,1200,3")
    assert b",'=cmd()," in verdicts_csv(verdicts(recorder.path, "door", 1))

"""Runs inside gdb, after tools/spool_gdb.py, on the program of debugged.cpp."""

import re
import tempfile

import gdb

PLACE = r"\S*debugged\.cpp:\d+"
EXPECTED = {
    "table": r"Tensor i64\[3, 4\] on cpu = {0, 1, 2, 3, 4, 5, 6, 7, \.\.\.}, untracked",
    "column": r"Tensor i64\[3\] on cpu = {1, 5, 9}, untracked",
    "none": "Tensor undefined",
    "halves": r"Tensor bf16\[2\] on cpu = {0\.5, -2}",
    "flags": r"Tensor boolean\[2\] on cpu = {true, false}",
    "empty": r"Tensor f32\[0, 3\] on cpu = {}",
    "doubled": rf"Tensor f32\[2\] on cpu = {{2, 4}}, from twice \({PLACE}\)",
    "elsewhere": r"Tensor i64\[3, 4\] on reference \(spool-print",
    "weight": rf"Parameter f32\[2\] on cpu = {{0\.25, 0\.25}}, made at {PLACE}",
    "absent": "Parameter absent",
    "count": r"Buffer i64\[\] on cpu = \{7}",
    "lazy": rf"weight = Parameter f32\[3, \?\] on cpu, with no value yet, made at {PLACE}",
    "shape": r"= \[2, 3\]",
    "device": "= reference",
}


def expect(command, pattern):
    shown = gdb.execute(command, to_string=True)
    assert re.search(pattern, shown), f"{command} shows {shown}"


def expect_all():
    expect("print argument", EXPECTED["doubled"])
    gdb.execute("up", to_string=True)
    for name, pattern in EXPECTED.items():
        expect(f"print {name}", pattern)


gdb.execute("break look")
gdb.execute("run")
expect_all()
expect("print *(spool::Tensor*) &shape", "not initialised")
expect("spool-print elsewhere", r"10, 11}} i64\[3, 4\]")

with tempfile.TemporaryDirectory() as folder:
    gdb.execute(f"generate-core-file {folder}/core")
    gdb.execute("continue")
    expect("print argument", r"Tensor i64\[4\] on cpu, one example under vmap")
    gdb.execute("kill")
    gdb.execute(f"core-file {folder}/core")
    expect_all()
print("all as expected")

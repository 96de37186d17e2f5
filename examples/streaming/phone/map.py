#!/usr/bin/env python3
"""A log row becomes `phone<TAB>up<TAB>down`. Rows are ragged, so the traffic is counted from the end."""

import sys

for line in sys.stdin:
    fields = line.rstrip("\n").split("\t")
    print(fields[1], fields[-3], fields[-2], sep="\t")

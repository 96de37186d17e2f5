#!/usr/bin/env python3
"""The part is the month, which is in the value: a pile has a line in every month it was used."""

import sys

for line in sys.stdin:
    print(int(line.split("\t")[1]) - 1)

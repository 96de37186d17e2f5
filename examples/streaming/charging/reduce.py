#!/usr/bin/env python3
"""Each pile's sessions, energy and minutes."""

import sys
from decimal import Decimal
from itertools import groupby

rows = (line.split("\t") for line in sys.stdin)
for pile, group in groupby(rows, key=lambda row: row[0]):
    sessions, kwh, minutes = 0, Decimal(0), 0
    for _, _, more_kwh, more_minutes in group:
        sessions += 1
        kwh += Decimal(more_kwh)
        minutes += int(more_minutes)
    print(f"{pile}\t{pile},{sessions},{kwh},{minutes}")

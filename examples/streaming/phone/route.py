#!/usr/bin/env python3
"""The part is the carrier: 1, 2 and 3 for the prefixes 13, 15 and 18, and 0 for the rest."""

import sys

CARRIERS = {"13": 1, "15": 2, "18": 3}

for line in sys.stdin:
    print(CARRIERS.get(line[:2], 0))

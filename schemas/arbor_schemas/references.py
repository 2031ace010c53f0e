"""`${NAME}`, which stands for a secret or a variable until the host that uses it fills it in."""

import re

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
REFERENCE = re.compile(rf"\$\{{({NAME})\}}")

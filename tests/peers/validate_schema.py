"""Prints what a JSON Schema finds wrong with each of some values.

Usage: validate_schema.py SCHEMA_FILE VALUES_FILE
"""

import json
import sys
from pathlib import Path

from jsonschema import Draft7Validator

schema, values = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
Draft7Validator.check_schema(schema)
validator = Draft7Validator(schema)
print(json.dumps([[error.message for error in validator.iter_errors(value)] for value in values]))

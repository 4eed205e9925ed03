#!/usr/bin/env bash
# The reader's API.
"$REPOSITORY/target/peers/python/bin/python" "$REPOSITORY/tests/peers/rest_api.py" 8000 >~/api.log 2>&1 &
until curl --silent --output /dev/null http://127.0.0.1:8000/; do
  kill -0 $!
  sleep 0.02
done

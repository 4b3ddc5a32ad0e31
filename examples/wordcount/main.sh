#!/bin/sh
# Responds with the ten most frequent words in the request body.
tr -cs 'A-Za-z' '\n' | tr 'A-Z' 'a-z' | grep . | sort | uniq -c | sort -k1,1nr -k2 | head -n 10 | sed 's/^ *//'

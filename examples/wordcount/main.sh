#!/bin/sh
# Answers with the ten commonest words of the request's body.
tr -cs 'A-Za-z' '\n' | tr 'A-Z' 'a-z' | grep . | sort | uniq -c | sort -k1,1nr -k2 | head -n 10 | sed 's/^ *//'

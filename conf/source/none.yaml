# A variant of ReST that uses the target's stable rank alone.
name: none
kind: none

"""Deciding whether a run is the job that a checkpoint folder holds.

job.py          a manifest's record of its job, and the comparison with a run
describe.py     a parameter or argument as text: spelled out if short and plain, or else hashed
content.py      how a value is hashed
bytecode.py     the parts of a function that are hashed
release_0_1.py  all that is needed only to read the folders of that release

Folders store these texts and hashes, so none of them may change.
"""

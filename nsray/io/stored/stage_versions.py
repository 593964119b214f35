"""The version of each stage, which stands for nsray's code in that stage's fingerprint.

Increment a version when the stage gives another output for the same settings and input files.
Later stages hash the fingerprints of their inputs, so their versions stay. The keys are hashed too:
do not rename them. `tests/stages` compares each stage's output with recorded values.
The versions of a model kind's stages are in its entry in `nsray.models.kinds`.
"""

STAGE_VERSIONS = {
    "ensemble": 1,
    "curve-import": 1,
    "mocks": 1,
    "report": 1,
    "sweep": 1,
    "forecast": 1,
    "neural-forecast": 1,
    "injections": 1,
}

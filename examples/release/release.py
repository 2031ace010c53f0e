"""Tunes the server, and writes its new config file only if the result passes the gate. Run it in this folder."""

import sys

import arbor_inference as arbor

for action in arbor.plan("campaign.yaml")["actions"]:
    print("Planned:", action["name"])

with arbor.run("campaign.yaml", require=["gain", "limits", "accuracy"]) as run:
    run.steer(try_="--max-num-batched-tokens=4096", ban="--data-parallel-size", launches=2)
    try:
        for line in run.follow():
            print(line)
        result = run.wait()
    except arbor.NotShown as refusal:
        sys.exit(f"Not released: {refusal}")

print("Gain:", result["gain"])
for change in result["changes"]:
    print(f"{change['setting']}: {change['from']} -> {change['to']}")
for note in run.recipe("vllm-config", output="tuned.yaml")["notes"]:
    print(note)

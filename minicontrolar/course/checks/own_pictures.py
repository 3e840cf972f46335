"""The checks of lesson 15."""

from .tools import Answer, Wrong, exercise, expect


@exercise("15.1")
def prefix_share(answer: float) -> None:
    expect(answer, 9 / 10, "Every one of the ten scores is 0, so the softmax treats them alike.")


@exercise("15.2")
def split_by_source(split: Answer) -> None:
    names = [f"{source}_{n}.jpg" for n in range(3) for source in ("park", "old_town", "beach", "old_mill")]
    train, held_out = map(list, split(list(names)))
    if sorted(train + held_out) != sorted(names) or not (train and held_out):
        raise Wrong("Put each name on exactly one side, and leave neither side empty.")
    if {name.rpartition("_")[0] for name in train} & {name.rpartition("_")[0] for name in held_out}:
        raise Wrong("Crops of one source are on both sides. Choose sources, and not files.")


@exercise("15.3")
def anchored_renaming(rename: Answer) -> None:
    wanted = {
        "norm.weight": "backbone.norm.weight",
        "layers.3.ffn_norm.weight": "backbone.blocks.3.ffn_norm.weight",
    }
    wanted["condition_layers.0.fc1.weight"] = "condition_layers.0.fc1.weight"
    for key, new in wanted.items():
        if rename(key) != new:
            raise Wrong(f"Try it on {key!r}. Where in a key may each rule apply?")

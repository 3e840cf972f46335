"""The authors' names for a generator's weights -> ours, and timm's for the control encoder."""

import re
from collections.abc import Sequence

import torch

Weights = dict[str, torch.Tensor]
IGNORED = "|".join(
    [
        r"freqs_cis",
        r"condition_(embeddings|norm)\.weight",  # never used
        r"condition_mlp\.uncond_embedding",  # zeros
        r"adapter\.model\.(embeddings\.mask_token|pooler\..*)",
    ]
)
RULES = [
    (r"^tok_embeddings\.", "embedding."),
    (r"^output\.", "last."),
    (r"^norm\.", "backbone.norm."),
    (r"^layers\.", "backbone.blocks."),
    (r"\.attention\.wqkv\.", ".qkv."),
    (r"\.attention\.wo\.", ".out."),
    (r"\.feed_forward\.w1\.", ".gate."),
    (r"\.feed_forward\.w3\.", ".up."),
    (r"\.feed_forward\.w2\.", ".down."),
    (r"\.ffn_norm\.", ".mlp_norm."),
    (r"^cls_embedding\.embedding_table\.", "classes."),
    (r"^cls_embedding\.cap_proj\.", "caption."),
    (r"^cls_embedding\.uncond_embedding", "no_caption"),
    (r"^adapter_mlp\.", "adapter.0."),
    (r"^condition_mlp\.cap_proj\.", "adapter.1."),
    (r"^condition_layers\.", "fusion.projections."),
    (r"^((caption|adapter\.\d|fusion\.projections\.\d))\.fc1\.", r"\1.0."),
    (r"^((caption|adapter\.\d|fusion\.projections\.\d))\.fc2\.", r"\1.2."),
    (r"^adapter\.model\.embeddings\.position_embeddings", "vit.pos_embed"),
    (r"^adapter\.model\.embeddings\.patch_embeddings\.projection", "vit.patch_embed.proj"),
    (r"^adapter\.model\.embeddings\.", "vit."),
    (r"^adapter\.model\.layernorm\.", "vit.norm."),
    (r"^adapter\.model\.encoder\.layer\.", "vit.blocks."),
    (r"\.attention\.output\.dense\.", ".attn.proj."),
    (r"\.layer_scale(\d)\.lambda1", r".ls\1.gamma"),
    (r"\.layernorm_before\.", ".norm1."),
    (r"\.layernorm_after\.", ".norm2."),
    (r"\.intermediate\.dense\.", ".mlp.fc1."),
    (r"\.output\.dense\.", ".mlp.fc2."),
]


def count(weights: Weights, prefix: str) -> int:
    """How many numbered entries follow `prefix`."""
    return len({name[len(prefix) :].partition(".")[0] for name in weights if name.startswith(prefix)})


def rename(weights: Weights, rules: Sequence[tuple[str, str]], ignored: str) -> Weights:
    """Apply each rule in turn to each key."""
    renamed = {}
    for name, tensor in weights.items():
        if not re.fullmatch(ignored, name):
            for pattern, replacement in rules:
                name = re.sub(pattern, replacement, name)
            renamed[name] = tensor
    return renamed


def our_names(released: Weights) -> Weights:
    weights = rename(released, RULES, IGNORED)
    for name in list(weights):  # timm keeps a block's queries, keys and values in one matrix
        if found := re.fullmatch(r"(.*)\.attention\.attention\.query\.(weight|bias)", name):
            parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
            weights[f"{found[1]}.attn.qkv.{found[2]}"] = torch.cat(parts)
    return weights

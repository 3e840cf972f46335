"""Our sampling settings. Under a strong control, a small model needs guidance on its prompt alone."""

from dataclasses import dataclass

from ..common.settings import Sampling, setting


@dataclass(frozen=True)
class PromptGuidance(Sampling):
    prompt_guidance: float = setting(1.0, 0, 100, "Exaggerates the prompt alone, before guidance applies.")
    backdrop: float = setting(0.0, 0, 1, "Paints leaves or sky around a subject of up to this share.")
    dab: float = setting(0.0, 0, 1, "Paints the colour named, or a usual one, this far into the subject.")

    def uncond_branches(self, prompted: bool) -> dict[float, float]:
        if not prompted or self.prompt_guidance == 1:
            return super().uncond_branches(prompted)
        if self.strength == 0:  # with no control, the two branches are one
            return {0.0: self.prompt_guidance * self.guidance}
        return {self.strength: self.prompt_guidance} | super().uncond_branches(prompted)

"""The reward player: each module is one choice of ψ."""

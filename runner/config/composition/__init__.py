"""Calls Hydra and OmegaConf to compose the config, and reads Hydra's own settings."""

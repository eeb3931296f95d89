"""`loopbreak replay`: `files` reads saved conversations, `run` judges them as the proxy would, `report` prints."""

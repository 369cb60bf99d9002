"""The laptop's lid: learning that it has closed, and holding off the sleep that follows."""

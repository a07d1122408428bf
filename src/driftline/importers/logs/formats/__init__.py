"""Log formats. Each module recognises one kind of export and leaves the message bodies to `providers.dialects`."""

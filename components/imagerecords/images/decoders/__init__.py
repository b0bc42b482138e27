"""A module for each family of formats, as `formats.FORMATS` lists them.

Each has `read(data, options)`. It checks the size from the header, decodes once, and returns a
StoredImage if the encoded pixels can be stored as they are, or else a DecodedImage to render.

For masks, some also take `as_stored`. The values then pass through no palette, rescale or transparency.
"""

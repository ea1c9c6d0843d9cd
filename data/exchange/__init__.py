"""Other tools' formats, converted at the border."""

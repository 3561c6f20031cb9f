"""Tables in text, spreadsheet and binary files, a bounded batch of rows at a time.

Nothing here knows what the columns mean.
"""

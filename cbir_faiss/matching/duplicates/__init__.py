"""Finding copies that are safe to delete.

`copies` runs the steps: `sketch` every file, find likely `pairs`, lay each pair over each other (`alignment`,
`overlap`), compare their `pixels`, choose the better one (`comparison`, `quality`), and gather groups (`grouping`).
"""

# Jupyter Book insists on this file. The table of contents in use is ../_toc.yml.
root: index

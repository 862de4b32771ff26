import sys

from kneeml.pipeline.__main__ import main

if __name__ == "__main__":
    main("package", *sys.argv[1:])

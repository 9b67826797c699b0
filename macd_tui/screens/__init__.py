"""The screens. One that has private widgets is a package, with the screen itself in `screen.py`."""

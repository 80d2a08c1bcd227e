"""The parts of `match`: which candidates an input is shown with, and the text in which the model reads them."""

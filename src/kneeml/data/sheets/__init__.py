"""Contact sheets, which show what preprocessing made of each case."""

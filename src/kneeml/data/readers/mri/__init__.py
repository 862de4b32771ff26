"""The layouts of MRI exams."""

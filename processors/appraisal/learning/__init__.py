"""What results leave behind: somatic markers, beliefs, and what a model may propose of both."""

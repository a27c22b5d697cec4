"""A store's samples in other forms: folders of files, WebDataset, or a smaller store."""

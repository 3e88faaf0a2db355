"""Update rules as pure functions: tensors in, tensors out."""

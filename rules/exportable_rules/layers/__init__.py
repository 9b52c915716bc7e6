"""Python inside the layers and functions of torch and torchvision, cured where the model calls them."""

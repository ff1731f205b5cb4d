"""Says what a picture shows, with ResNet-50 from PyTorch: `python classify_image.py cat.jpg`."""

import sys

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import AutoModelForImageClassification

import dlcomp

MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

picture = ImageOps.fit(Image.open(sys.argv[1]).convert("RGB"), (224, 224), bleed=1 / 16)
pixels = ((np.asarray(picture, np.float32) / 255 - MEAN) / SPREAD).transpose(2, 0, 1)[None]

network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
model = dlcomp.compile(torch.export.export(network, (torch.zeros(pixels.shape),)))

(logits,) = model(pixels)
shares = np.exp(logits - np.logaddexp.reduce(logits))
for label in np.argsort(-shares)[:3]:
    print(f"{shares[label]:6.1%}  {network.config.id2label[label]}")

"""Train, save, score and export your own network: python own_network.py path/to/n-mnist"""

import sys

from torch import nn

import crest_plugin as crest
from crest_plugin.datasets import ClassFolders
from crest_plugin.export import export

features = [crest.FSN(), nn.Conv2d(3, 16, 5), nn.BatchNorm2d(16), nn.MaxPool2d(3), crest.FSN()]
network = nn.Sequential(*features, nn.Flatten(), nn.Linear(1600, 10))
train, test = ClassFolders(sys.argv[1], "train"), ClassFolders(sys.argv[1], "test")
crest.save(crest.fit(network, train, crest.MESTOR((34, 34)), epochs=10), "digits.safetensors")
model = crest.load("digits.safetensors", model=network)
print(f"Test accuracy on real spikes: {crest.evaluate(model, test, spiking=True)['accuracy']:.1%}")
print(test.data[0], "shows", model.classes[crest.predict(model, test.data[0])["class_id"][0]])
export(model, "digits.onnx")

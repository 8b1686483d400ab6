import pytest


@pytest.fixture(scope="session")
def semantic_model(tmp_path_factory):
    """SegFormer's architecture, which calls every pixel a bed."""
    import transformers

    folder = tmp_path_factory.mktemp("segformer")
    config = transformers.SegformerConfig(
        hidden_sizes=[8] * 4,
        num_attention_heads=[1] * 4,
        depths=[1] * 4,
        decoder_hidden_size=8,
        id2label={0: "wall", 1: "bed ", 2: "sky"},
    )
    network = transformers.SegformerForSemanticSegmentation(config)
    network.decode_head.classifier.bias.data[1] = 100
    network.save_pretrained(folder)
    transformers.SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
    return folder

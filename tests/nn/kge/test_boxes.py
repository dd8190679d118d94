import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from refactor_kg.nn import Box, BoxIntersection, BoxProjection, box_distances
from refactor_kg.ops.dense.boxes import paired_box_distance


def random_boxes(*shape, dtype=torch.float32):
    return Box(torch.randn(shape, dtype=dtype), torch.rand(shape, dtype=dtype))


def papers_distance(center, offset, x, inside):
    low, high = (center - offset)[:, None], (center + offset)[:, None]
    outer = ((x - high).relu() + (low - x).relu()).sum(-1)
    return outer + inside * (center[:, None] - torch.minimum(high, x.maximum(low))).abs().sum(-1)


@given(
    st.integers(0, 5),
    st.sampled_from([0, 1, 7, 130]),
    st.integers(1, 37),
    st.sampled_from([0, 0.02, 1]),
    st.sampled_from([torch.float32, torch.float64]),
)
def test_distances_and_gradients_are_the_papers(boxes, points, channels, inside, dtype):
    torch.manual_seed(0)
    inputs = *random_boxes(boxes, channels, dtype=dtype), torch.randn(points, channels, dtype=dtype)
    center, offset, x = (tensor.requires_grad_() for tensor in inputs)
    weight = torch.randn(boxes, points, dtype=dtype).relu()
    expected = papers_distance(*inputs, inside)
    gradients = torch.autograd.grad(expected, inputs, weight)
    paired = paired_box_distance(center[:, None], offset[:, None], x, inside)
    for found in (box_distances(*inputs, inside), paired):
        assert_close(found, expected)
        assert_close(torch.autograd.grad(found, inputs, weight), gradients, atol=1e-4, rtol=1e-4)


def test_other_dtypes_take_the_torch_path():
    inputs = *random_boxes(3, 4), torch.randn(5, 4)
    found = box_distances(*(tensor.bfloat16() for tensor in inputs))
    assert_close(found.float(), box_distances(*inputs), atol=0.1, rtol=0.05)


def test_nan_comes_through_and_wrong_shapes_are_refused():
    assert box_distances(*random_boxes(2, 4), torch.full((1, 4), torch.nan)).isnan().all()
    with pytest.raises(ValueError, match=r"\[3, 5\]"):
        box_distances(*random_boxes(2, 4), torch.zeros(3, 5))


def test_a_projection_moves_a_box_and_never_shrinks_it():
    project, box, edge_type = BoxProjection(4, 3), random_boxes(2, 4), torch.tensor([2, 0])
    project.offset.data.neg_()
    moved = project(box, edge_type)
    assert_close(moved.center, box.center + project.center[edge_type])
    assert_close(moved.offset, box.offset - project.offset[edge_type])


@given(st.permutations(range(3)))
def test_an_intersection_is_smaller_lies_between_and_ignores_order(order):
    torch.manual_seed(0)
    intersect, boxes = BoxIntersection(6, 4), random_boxes(3, 5, 6)
    box = intersect(boxes)
    assert ((box.offset >= 0) & (box.offset < boxes.offset.amin(0))).all()
    assert ((box.center >= boxes.center.amin(0)) & (box.center <= boxes.center.amax(0))).all()
    assert_close(intersect(Box(boxes.center[order], boxes.offset[order])), box)


@pytest.mark.parametrize("layer", [BoxProjection(4, 3), BoxIntersection(4)])
def test_every_parameter_is_reset(layer):
    for parameter in layer.parameters():
        parameter.data.fill_(torch.nan)
    layer.reset_parameters()
    assert all(parameter.isfinite().all() for parameter in layer.parameters())

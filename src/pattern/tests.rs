use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tiles::{NONE, Place, Tile, Tiling};
use super::*;
use crate::core::{DeviceAddress, Op, Status, Value};

const LENGTH: usize = 4000;

fn positions(selection: &Selection) -> Vec<u32> {
    let mut positions = Vec::new();
    selection.for_each(|position| positions.push(position));
    positions
}

/// Scattered entries, strips, and long even runs, mixed.
fn indices() -> impl Strategy<Value = Vec<u32>> {
    let scattered = prop::collection::vec(0..60u32, 0..40);
    let strips = prop::collection::vec(0..3000u32, 0..6)
        .prop_map(|starts| starts.iter().flat_map(|s| *s..s + 8).collect());
    let run = (0..400u32, 0..3u32, 0..1200u32)
        .prop_map(|(start, step, n)| (0..n).map(|i| start + i * step).collect());
    prop::collection::vec(prop_oneof![scattered, strips, run], 0..4)
        .prop_map(|parts: Vec<Vec<u32>>| parts.concat())
}

fn boxes() -> impl Strategy<Value = Vec<Block>> {
    let block = (0..100usize, [0..14usize, 0..14, 0..9], [1..3usize, 1..20, 1..300]);
    prop::collection::vec(block.prop_map(|(start, extent, stride)| Block { start, extent, stride }), 0..3)
}

fn selection() -> impl Strategy<Value = Selection> {
    prop_oneof![indices().prop_map(Selection::from_indices), boxes().prop_map(Selection::from_boxes)]
}

/// Values of such different sizes that the order of a sum shows in its bits.
fn values(seed: u64, count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| (random.f32() - 0.5) * 10f32.powi(random.i32(-2..3))).collect()
}

fn serial_fold(pattern: &Pattern, u: &[f32], messages: &[Vec<f32>], op: Op) -> Vec<f32> {
    let mut terms: Vec<Vec<f32>> = vec![Vec::new(); u.len()];
    let mut received =
        pattern.peers.iter().zip(messages).map(|(peer, message)| (positions(&peer.recv), message));
    for index in 0..=pattern.peers.len() {
        if index == pattern.lower {
            let open = terms.iter_mut().zip(u).filter(|(terms, _)| op != Op::Copy || terms.is_empty());
            open.for_each(|(terms, own)| terms.push(*own));
        }
        if let Some((positions, message)) = received.next() {
            positions.iter().zip(message).for_each(|(p, value)| terms[*p as usize].push(*value));
        }
    }
    terms.into_iter().map(|terms| terms.into_iter().reduce(|a, b| a.fold(b, op)).unwrap()).collect()
}

/// Reads the tables as the kernels do; an address here is an index into `buffer`.
fn tiled_fold(tiling: &Tiling, u: &mut [f32], buffer: &[f32], op: Op) {
    let position = |tile: &Tile, entry: u32| match tile.list {
        NONE => {
            let (x, row) = ((tile.first + entry) % tile.extent[0], (tile.first + entry) / tile.extent[0]);
            tile.start
                + x * tile.stride[0]
                + row % tile.extent[1] * tile.stride[1]
                + row / tile.extent[1] * tile.stride[2]
        }
        list => tiling.list[(list + entry) as usize],
    };
    let mut written = vec![false; u.len()];
    let mut write = |u: &mut [f32], position: usize, value: f32| {
        assert!(!std::mem::replace(&mut written[position], true), "two threads write entry {position}");
        u[position] = value;
    };
    for tile in &tiling.tiles {
        for (entry, position) in
            (0..tile.count).map(|entry| (entry, position(tile, entry))).filter(|(_, p)| *p != NONE)
        {
            let value = u[position as usize].fold(buffer[tile.address.0 + (tile.slot + entry) as usize], op);
            write(u, position as usize, value);
        }
    }
    for group in &tiling.groups {
        let sources = &tiling.sources[group.first as usize..][..group.count as usize];
        let terms = sources.iter().filter_map(|source| match source.message_count {
            0 => (op != Op::Copy).then_some(u[group.position as usize]),
            _ => Some(buffer[source.address.0 + source.slot as usize]),
        });
        let value = terms.reduce(|a, b| a.fold(b, op)).unwrap();
        write(u, group.position as usize, value);
    }
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_selection_packs_its_indices_in_order(indices in indices()) {
        let selection = Selection::from_indices(indices.clone());
        let (u, mut message) = ((0..LENGTH as i32).collect::<Vec<_>>(), vec![0; indices.len()]);
        selection.pack(&u, &mut message);
        let mut streamed = vec![0; indices.len()];
        // SAFETY: the streaming is finished before the values are read.
        unsafe { selection.stream(&u, &mut streamed) };
        crate::sys::os::cache::finish_streaming();
        prop_assert_eq!(&streamed, &message);
        prop_assert_eq!(&positions(&selection), &indices);
        prop_assert!(message.iter().zip(&indices).all(|(value, index)| *value == *index as i32));
    }

    #[test]
    fn sorting_a_message_on_both_sides_changes_no_bit(indices in prop::collection::vec(0..300u32, 200..400)) {
        let sent = values(1, indices.len());
        let fold = |send: &Selection, recv: &Selection| {
            let (mut message, mut u) = (sent.clone(), values(2, 300));
            send.pack(&sent, &mut message);
            recv.fold(&mut u, &message, Op::Add);
            bits(&u)
        };
        let mut send = Selection::from_boxes(vec![Block::run(0, indices.len())]);
        let mut recv = Selection::from_indices(indices);
        let expected = fold(&send, &recv);
        send.reorder(&recv.sort().unwrap().unwrap()).unwrap();
        prop_assert!(positions(&recv).is_sorted());
        prop_assert_eq!(fold(&send, &recv), expected);
    }

    #[test]
    fn boxes_keep_their_order_when_rows_merge(boxes in boxes()) {
        let expected: Vec<u32> = boxes.iter().flat_map(|block| (0..block.count()).map(|entry| block.position(entry))).collect();
        prop_assert_eq!(positions(&Selection::from_boxes(boxes)), expected);
    }

    #[test]
    fn host_and_tiles_fold_in_rank_order(
        receives in prop::collection::vec(selection(), 1..6), rank in 0..6, op in prop::sample::select(Op::ALL),
    ) {
        let peers = receives.into_iter().zip(0..).map(|(recv, rank)| Peer { rank, recv, ..Peer::default() });
        let pattern = Pattern::new(rank, 6, LENGTH, peers.collect()).unwrap();
        let messages: Vec<_> = pattern.peers.iter().map(|peer| values(peer.rank as u64, peer.recv.count())).collect();
        let before = values(99, LENGTH);
        let expected = bits(&serial_fold(&pattern, &before, &messages, op));

        let mut u = before.clone();
        pattern.fold(&mut u[..], op, &mut vec![0.0; pattern.held_count()], |index| &messages[index]);
        prop_assert_eq!(&bits(&u), &expected);

        let place = |index: usize| Place { address: DeviceAddress(messages[..index].concat().len()), ..Place::default() };
        let inboxes: Vec<_> = (0..messages.len()).map(place).collect();
        let mut u = before;
        tiled_fold(&Tiling::of_receives(&pattern, &inboxes).unwrap(), &mut u, &messages.concat(), op);
        prop_assert_eq!(&bits(&u), &expected);
    }
}

#[test]
fn bad_lists_are_named_in_the_callers_base() {
    let refusal = |ranks: &[i32], counts: &[i64], indices: &[i32]| {
        let lists = Lists { ranks, counts, indices };
        Peer::from_lists(10, 1, lists, lists).and_then(|peers| Pattern::new(0, 2, 10, peers)).unwrap_err()
    };
    for (error, text) in [
        (
            refusal(&[1], &[2], &[3, 11]),
            "index 11 (entry 2 for peer 1) is out of range; indices run from 1 to 10",
        ),
        (refusal(&[1], &[1], &[0]), "index 0"),
        (refusal(&[2], &[1], &[1]), "peer 2 is a rank that does not exist"),
        (refusal(&[1, 1], &[1, 1], &[1, 2]), "peer 1 is listed twice"),
        (refusal(&[1], &[-4], &[]), "count for peer 1 is -4"),
        (refusal(&[1], &[3], &[1]), "add up to 3 but there are 1 indices"),
    ] {
        assert_eq!(error.status(), Status::InvalidArgument);
        assert!(error.message().contains(text), "{error}");
    }
    assert_eq!(refusal(&[1], &[1 << 40], &[1]).status(), Status::Limit);
}

#[test]
fn boxes_whose_size_overflows_are_refused() {
    let huge = Block { start: usize::MAX, extent: [usize::MAX; 3], stride: [usize::MAX; 3] };
    let peer = Peer { rank: 0, send: Selection::from_boxes(vec![huge]), ..Peer::default() };
    assert_eq!(Pattern::new(0, 1, 10, vec![peer]).unwrap_err().status(), Status::Limit);
}

#[test]
fn two_links_move_to_the_ends_and_the_other_tiles_keep_their_order() {
    let links = [NONE, 0, 0, 1, 2, 2, 3];
    for (first, last, expected) in [
        (Some(2), Some(0), [4, 5, 0, 3, 6, 1, 2]),
        (Some(1), None, [3, 0, 1, 2, 4, 5, 6]),
        (None, Some(4), [0, 1, 2, 3, 4, 5, 6]),
    ] {
        let tiles = links.iter().zip(0..).map(|(&link, slot)| Tile { link, slot, ..Tile::default() });
        let mut tiling = Tiling { tiles: tiles.collect(), ..Tiling::default() };
        tiling.move_to_ends(first, last);
        assert_eq!(tiling.tiles.iter().map(|tile| tile.slot).collect::<Vec<_>>(), expected);
    }
}

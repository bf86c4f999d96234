//! A pattern cut into the tables that the GPU kernels walk (`csrc/kernels/exchange.cuh`).
//!
//! A *tile* is up to [`TILE_ENTRIES`] entries of one message, and one team of threads' work. An entry
//! that receives several values is left out of its tiles and goes into a *group*, which one thread
//! folds in rank order. So no two threads write one entry, and there are no atomics.

use super::peers::{Pattern, Repeats};
use super::selection::{Block, Piece, Selection};
use crate::core::{DeviceAddress, Result};

/// Entries in a full tile: four for each thread of a team.
pub(crate) const TILE_ENTRIES: usize = 1024;

/// Smaller boxes are listed, so that they can share a tile.
const SMALLEST_BOX: usize = 256;

/// No position, list or tile.
pub(crate) const NONE: u32 = u32::MAX;

/// Where a message lies in the kernels' address space.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub(crate) address: DeviceAddress,
    /// The distance to the copy that odd rounds use; 0 if there is only one.
    pub(crate) half_bytes: usize,
    /// The index of the peer among those that kernels signal, or [`NONE`].
    pub(crate) link: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tile {
    /// The start of the message in an even round.
    pub(crate) address: DeviceAddress,
    pub(crate) half_bytes: usize,
    /// The distance between components in the message.
    pub(crate) message_count: u32,
    pub(crate) count: u32,
    pub(crate) link: u32,
    /// Where the tile's positions start in the list, or [`NONE`] if it is part of a box.
    pub(crate) list: u32,
    /// The number, within the box, of the tile's first entry.
    pub(crate) first: u32,
    pub(crate) start: u32,
    pub(crate) extent: [u32; 2],
    pub(crate) stride: [u32; 3],
    /// The place of the tile's first entry in the message.
    pub(crate) slot: u32,
}

/// One value of a group, placed as a tile's first is; or the rank's own, if all is 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Source {
    pub(crate) address: DeviceAddress,
    half_bytes: usize,
    pub(crate) message_count: u32,
    pub(crate) slot: u32,
    link: u32,
    padding: u32,
}

impl Source {
    /// Entry `slot` of a message of `message_count` entries.
    pub(super) fn new(Place { address, half_bytes, link }: Place, message_count: u32, slot: u32) -> Self {
        Self { address, half_bytes, message_count, slot, link, padding: 0 }
    }
}

/// An entry and its `count` sources, which start at `first`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct Group {
    pub(crate) first: u64,
    pub(crate) count: u32,
    pub(crate) position: u32,
}

/// One direction of a pattern.
#[derive(Debug, Default)]
pub(crate) struct Tiling {
    pub(crate) tiles: Vec<Tile>,
    pub(crate) list: Vec<u32>,
    pub(crate) groups: Vec<Group>,
    pub(crate) sources: Vec<Source>,
}

impl Tiling {
    /// The tiles that pack. `outboxes[i]` is where the message for peer `i` goes.
    pub(crate) fn of_sends(pattern: &Pattern, outboxes: &[Place]) -> Result<Self> {
        let mut tiling = Self::default();
        let mut messages: Vec<_> = pattern.peers.iter().zip(outboxes).collect();
        // Messages that kernels do not signal have the longest way to go, so they are packed first.
        messages.sort_by_key(|(_, place)| place.link != NONE);
        for (peer, place) in messages {
            tiling.add(&peer.send, *place, |_| false)?;
        }
        Ok(tiling)
    }

    /// The tiles and groups that fold. `inboxes[i]` is where the message of peer `i` lands.
    pub(crate) fn of_receives(pattern: &Pattern, inboxes: &[Place]) -> Result<Self> {
        let repeats = Repeats::among(&pattern.peers, pattern.reach)?;
        let mut tiling = Self::default();
        let mut lower_tiles = 0;
        for (index, (peer, place)) in pattern.peers.iter().zip(inboxes).enumerate() {
            tiling.add(&peer.recv, *place, |position| repeats.contains(position))?;
            if index < pattern.lower {
                lower_tiles = tiling.tiles.len() as u32;
            }
        }
        tiling.group(&repeats, lower_tiles)?;
        Ok(tiling)
    }

    /// Puts the tiles of one link first and those of another last, and keeps the order of the rest. A stable sort would
    /// do that too, but it ends the process when it finds no memory.
    pub(crate) fn move_to_ends(&mut self, first: Option<u32>, last: Option<u32>) {
        let run_of = |tiles: &[Tile], link: Option<u32>| {
            let is_of_link = |tile: &Tile| Some(tile.link) == link;
            Some(tiles.iter().position(is_of_link)?..tiles.iter().rposition(is_of_link)? + 1)
        };
        if let Some(run) = run_of(&self.tiles, first) {
            self.tiles[..run.end].rotate_right(run.len());
        }
        if let Some(run) = run_of(&self.tiles, last) {
            self.tiles[run.start..].rotate_left(run.len());
        }
    }

    fn add(&mut self, selection: &Selection, place: Place, repeated: impl Fn(u32) -> bool) -> Result<()> {
        let Place { address, half_bytes, link } = place;
        let blank =
            Tile { address, half_bytes, link, message_count: selection.count() as u32, ..Tile::default() };
        let first_tile = self.tiles.len();
        for piece in &selection.pieces {
            self.tiles.try_reserve(piece.count().div_ceil(TILE_ENTRIES))?;
            match piece {
                Piece::Block(block) if block.count() >= SMALLEST_BOX => {
                    self.add_box(block, blank, &repeated)?
                }
                _ => {
                    self.list.try_reserve(piece.count())?;
                    piece.for_each(&mut |position| self.add_listed(position, blank, first_tile));
                }
            }
        }
        let mut slot = 0;
        for tile in &mut self.tiles[first_tile..] {
            tile.slot = slot;
            slot += tile.count;
        }
        Ok(())
    }

    fn add_box(&mut self, block: &Block, blank: Tile, repeated: impl Fn(u32) -> bool) -> Result<()> {
        for first in (0..block.count()).step_by(TILE_ENTRIES) {
            let entries = first..block.count().min(first + TILE_ENTRIES);
            let mut tile = Tile { count: entries.len() as u32, list: self.list.len() as u32, ..blank };
            let positions = entries.map(|entry| block.position(entry));
            if positions.clone().any(&repeated) {
                self.list.try_reserve(TILE_ENTRIES)?;
                self.list.extend(positions);
            } else {
                (tile.list, tile.first, tile.start) = (NONE, first as u32, block.start as u32);
                tile.extent = [block.extent[0] as u32, block.extent[1] as u32];
                tile.stride = block.stride.map(|stride| stride as u32);
            }
            self.tiles.push(tile);
        }
        Ok(())
    }

    /// Appends to the message's last tile, or starts a new one. Its tiles begin at `first_tile`.
    fn add_listed(&mut self, position: u32, blank: Tile, first_tile: usize) {
        match self.tiles[first_tile..].last_mut() {
            Some(tile) if tile.list != NONE && (tile.count as usize) < TILE_ENTRIES => tile.count += 1,
            _ => self.tiles.push(Tile { count: 1, list: self.list.len() as u32, ..blank }),
        }
        self.list.push(position);
    }

    /// Moves repeated entries from the list into groups. Tiles are in rank order, and those from
    /// `lower_tiles` on belong to this rank or higher ones.
    fn group(&mut self, repeats: &Repeats, lower_tiles: u32) -> Result<()> {
        let mut moved = Vec::new();
        for (index, tile) in self.tiles.iter().enumerate().filter(|(_, tile)| tile.list != NONE) {
            moved.try_reserve(tile.count as usize)?;
            for (entry, position) in (0..tile.count).zip(&mut self.list[tile.list as usize..]) {
                if repeats.contains(*position) {
                    moved.push((std::mem::replace(position, NONE), index as u32, entry));
                }
            }
        }
        moved.sort_unstable();
        for values in moved.chunk_by(|a, b| a.0 == b.0) {
            self.sources.try_reserve(values.len() + 1)?;
            self.groups.try_reserve(1)?;
            let (first, count) = (self.sources.len() as u64, values.len() as u32 + 1);
            self.groups.push(Group { first, count, position: values[0].0 });
            let (lower, higher) = values.split_at(values.partition_point(|value| value.1 < lower_tiles));
            let source = |&(_, tile, entry): &(u32, u32, u32)| {
                let Tile { address, half_bytes, link, message_count, slot, .. } = self.tiles[tile as usize];
                Source::new(Place { address, half_bytes, link }, message_count, slot + entry)
            };
            let own = Source::default();
            self.sources.extend(lower.iter().map(source).chain([own]).chain(higher.iter().map(source)));
        }
        Ok(())
    }
}

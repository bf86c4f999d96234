//! An exchange's tables on the GPU, and the launches that walk them.

use super::spec::Spec;
use crate::core::{DeviceAddress, Field, Op, Result};
use crate::engine::addresses::{Addresses, Arrays};
use crate::engine::device_links::DeviceLinks;
use crate::engine::kernels::{FAILED_OFFSET, FRESH_STATE, Phase, round_kernels};
use crate::engine::occupancy::{Launch, Occupancy};
use crate::engine::round::Round;
use crate::link::device::nvshmem::Plugin;
use crate::link::device::signalled::{Halves, KernelLink};
use crate::link::protocol::Shape;
use crate::pattern::tiles::{NONE, Place, Tile, Tiling};
use crate::sys::gpu::{Buffer, Kernel};

/// A fold with more than this much work for each team that may wait lets one block wait first.
const MOST_TURNS: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
struct Table {
    tiles: DeviceAddress,
    lists: DeviceAddress,
    count: usize,
}

/// This is `Peers` in `flagged.cuh`, which explains each field.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct KernelPeers {
    links: DeviceAddress,
    state: DeviceAddress,
    shape: u64,
    count: u32,
    system: u32,
}

/// This is `Round` in `exchange.cuh`.
#[repr(C)]
struct RoundArguments {
    /// The sends, and then the receives.
    tables: [Table; 2],
    groups: DeviceAddress,
    sources: DeviceAddress,
    peers: KernelPeers,
    group_count: u32,
    op: u32,
    u: Arrays,
}

pub(super) struct Tables {
    arguments: RoundArguments,
    /// The whole tables, each with the number of tiles at its start and at its end that a round may leave out.
    whole: [(Table, [usize; 2]); 2],
    /// Each peer's outbox, and its inbox.
    pub(super) places: [Vec<Place>; 2],
    /// Whether the messages have flags inside.
    pub(super) flagged: bool,
    kernels: &'static [Kernel],
    /// Its kernels take the place of ours if some link needs puts.
    plugin: Option<&'static Plugin>,
    /// Whether a fold can find that a message has not come yet.
    waits: bool,
    addresses: Addresses,
    _memory: Buffer,
}

/// Tables laid end to end, so that one allocation holds them all.
#[derive(Default)]
struct Packer(Vec<u8>);

impl Packer {
    /// Appends `items`, whose type must have no padding, and returns their offset.
    fn add<T: Copy>(&mut self, items: &[T]) -> Result<usize> {
        let offset = self.0.len().next_multiple_of(256);
        self.0.try_reserve(256 + size_of_val(items))?;
        self.0.resize(offset, 0);
        // SAFETY: the items are initialised throughout.
        self.0.extend_from_slice(unsafe {
            std::slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items))
        });
        Ok(offset)
    }
}

impl Tables {
    /// The tiles of the peers at the places `ends` go first and last, so that a round can leave them out.
    pub(super) fn new(
        set: &DeviceLinks,
        spec: &Spec,
        ends: [Option<usize>; 2],
        flagged: bool,
    ) -> Result<Self> {
        let pattern = &spec.pattern;
        let (mut signalled, mut outboxes, mut inboxes) = (Vec::new(), Vec::new(), Vec::new());
        for link in set.links.all.iter().map(|linked| &linked.link) {
            let index = link.signals().map_or(NONE, |_| signalled.len() as u32);
            let place = |Halves { start, half_bytes }| Place { address: start, half_bytes, link: index };
            signalled.extend(link.signals());
            outboxes.push(place(link.outbox()));
            inboxes.push(place(link.inbox()));
        }
        let links: Vec<KernelLink> = signalled.iter().map(|signals| signals.kernel).collect();
        let mut tilings = [Tiling::of_sends(pattern, &outboxes)?, Tiling::of_receives(pattern, &inboxes)?];
        let [first, last] = ends.map(|end| end.map(|place| inboxes[place].link));
        let (mut packer, mut offsets) = (Packer::default(), Vec::new());
        for tiling in &mut tilings {
            tiling.move_to_ends(first, last);
            offsets.push([packer.add(&tiling.tiles)?, packer.add(&tiling.list)?]);
        }
        let others = [
            packer.add(&tilings[1].groups)?,
            packer.add(&tilings[1].sources)?,
            packer.add(&links)?,
            packer.add(&FRESH_STATE)?,
        ];
        let memory = Buffer::with(set.gpu, &packer.0)?;
        let [groups, sources, link_table, state] = others.map(|offset| memory.start() + offset);
        let whole = [0, 1].map(|side| {
            let ([tiles, lists], all) =
                (offsets[side].map(|offset| memory.start() + offset), &tilings[side].tiles);
            let at_ends = [first, last].map(|end| all.iter().filter(|tile| Some(tile.link) == end).count());
            (Table { tiles, lists, count: all.len() }, at_ends)
        });
        let arguments = RoundArguments {
            tables: whole.map(|(table, _)| table),
            groups,
            sources,
            peers: KernelPeers {
                links: link_table,
                state,
                shape: 0,
                count: links.len() as u32,
                system: signalled.iter().any(|signals| !signals.on_this_gpu).into(),
            },
            group_count: tilings[1].groups.len() as u32,
            op: 0,
            u: Arrays::NONE,
        };
        Ok(Self {
            arguments,
            whole,
            places: [outboxes, inboxes],
            flagged,
            kernels: round_kernels(set.gpu, flagged, !pattern.fields.is_empty())?,
            plugin: links.iter().any(|link| link.pe >= 0).then(Plugin::loaded).flatten(),
            waits: links.iter().any(|link| link.doorbell().is_none()),
            addresses: Addresses::new(set.gpu, spec.options.max_components, !pattern.fields.is_empty())?,
            _memory: memory,
        })
    }

    /// The word that is set on the GPU once a round has failed.
    pub(super) fn failed(&self) -> DeviceAddress {
        self.arguments.peers.state + FAILED_OFFSET
    }

    /// The peers, as the kernels of a round on `u` take them.
    #[inline]
    pub(super) fn peers(&self, u: &Field) -> KernelPeers {
        KernelPeers { shape: Shape::of_field(u).bits(), ..self.arguments.peers }
    }

    /// Whether the few teams that may wait do all of `work` themselves. With flags inside the data they must, since
    /// any team that folds may have to wait for a value.
    #[inline]
    fn is_small(&self, work: u32, occupancy: Occupancy, round: &Round) -> bool {
        self.flagged || work <= MOST_TURNS * occupancy.waiting_teams(&round.lane)
    }

    /// Leaves the peers at either end of the tables out of the following launches, or takes them back in.
    pub(super) fn leave_out(&mut self, ends: [bool; 2]) {
        self.arguments.tables = self.whole.map(|(table, at_ends)| {
            let [first, last] = [0, 1].map(|end| at_ends[end] * usize::from(ends[end]));
            Table {
                tiles: table.tiles + first * size_of::<Tile>(),
                count: table.count - first - last,
                ..table
            }
        });
    }

    /// The items of a push and of a fold, each of which is one team's work.
    #[inline]
    fn work(&self, u: &Field) -> [u32; 2] {
        let RoundArguments { tables: [sends, receives], group_count, .. } = self.arguments;
        [sends.count as u32, receives.count as u32 + group_count.div_ceil(Kernel::THREADS)]
            .map(|work| work.saturating_mul(u.components() as u32))
    }

    #[inline]
    fn narrowed(&self, occupancy: Occupancy) -> Occupancy {
        // A put is made by a whole block.
        if self.plugin.is_some() { occupancy.with_one_team() } else { occupancy }
    }

    #[inline]
    fn launch(
        &mut self,
        phase: Phase,
        Launch { blocks, teams }: Launch,
        u: &Field,
        op: Option<Op>,
        round: &Round,
    ) -> Result<()> {
        self.arguments.peers = self.peers(u);
        let (arguments, index, stream) = (&mut self.arguments, phase.index(u.element()), round.lane.stream);
        (arguments.u, arguments.op) = (self.addresses.of(u, stream)?, op.map_or(0, |op| op as u32));
        // SAFETY: the field was checked, and the engine waits for the GPU before the tables and the links go.
        unsafe {
            match self.plugin {
                Some(plugin) => plugin.launch(index, blocks, stream, arguments),
                None => self.kernels[index].launch_wide(blocks, teams, stream, arguments),
            }
        }
    }

    #[inline]
    pub(super) fn push(&mut self, occupancy: Occupancy, u: &Field, round: &Round) -> Result<()> {
        self.launch(Phase::Push, occupancy.launch(self.work(u)[0], false, &round.lane), u, None, round)
    }

    #[inline]
    pub(super) fn fold(&mut self, occupancy: Occupancy, u: &Field, op: Op, round: &Round) -> Result<()> {
        let (occupancy, [_, work], lane) = (self.narrowed(occupancy), self.work(u), &round.lane);
        let waits = self.waits && self.is_small(work, occupancy, round);
        if self.waits && !waits {
            self.launch(Phase::Fold, occupancy.launch(0, true, lane), u, None, round)?;
        }
        self.launch(Phase::Fold, occupancy.launch(work, waits, lane), u, Some(op), round)
    }

    /// Queues a whole round: a small one as one launch, a large one as a push that waits and a fold.
    #[inline]
    pub(super) fn whole(&mut self, occupancy: Occupancy, u: &Field, op: Op, round: &Round) -> Result<()> {
        let (occupancy, [push, fold], lane) = (self.narrowed(occupancy), self.work(u), &round.lane);
        if self.is_small(push.max(fold), occupancy, round) {
            return self.launch(
                Phase::Whole,
                occupancy.launch(push.max(fold), true, lane),
                u,
                Some(op),
                round,
            );
        }
        self.launch(Phase::Whole, occupancy.launch(push, false, lane), u, None, round)?;
        self.launch(Phase::Fold, occupancy.launch(fold, false, lane), u, Some(op), round)
    }
}

//! The value-flow graph, and the memory regions that each address can point into.
//!
//! A generic access reaches the regions that its address may point into, which depend on what earlier
//! accesses loaded. Regions therefore propagate along the edges, and the edges of an access are added when a
//! region reaches its address node. A node gains each region at most once, so the running time is linear.

use super::address_role::AddressRole;
use crate::metadata::PointerUse;
use crate::syntax::Space;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Node(usize);

impl Node {
    /// All values that are loaded from global or constant memory, and addresses of unknown origin.
    pub const LOADED: Self = Self(0);
    /// All values that are stored to global memory.
    pub const STORED: Self = Self(1);
    /// The addresses of stores to global memory.
    pub const WRITTEN: Self = Self(2);
    /// The contents of all local memory.
    pub const LOCAL: Self = Self(3);
    /// The contents of all shared memory.
    pub const SHARED: Self = Self(4);
    /// The contents of the parameters whose address is taken.
    pub const PARAM: Self = Self(5);
    const RESERVED_COUNT: usize = 6;
}

/// A set of the kinds of memory that an address can be in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Regions(u8);

impl Regions {
    pub const NONE: Self = Self(0);
    pub const GLOBAL: Self = Self(1);
    pub const LOCAL: Self = Self(1 << 1);
    pub const SHARED: Self = Self(1 << 2);
    pub const PARAM: Self = Self(1 << 3);
    const ALL: Self = Self(0b1111);

    /// Returns the regions that an access in `space` can reach. `None` is the generic address space.
    pub fn from_space(space: Option<Space>) -> Self {
        match space {
            Some(Space::Global | Space::Const) => Self::GLOBAL,
            Some(Space::Local) => Self::LOCAL,
            Some(Space::Shared) => Self::SHARED,
            // Taking the address of a device function's parameter moves it to local memory.
            Some(Space::Param) => Self(Self::PARAM.0 | Self::LOCAL.0),
            Some(Space::Reg) | None => Self::ALL,
        }
    }

    fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Load,
    Store,
}

#[derive(Clone, Copy)]
struct Access {
    direction: Direction,
    value: Node,
    allowed_regions: Regions,
}

#[derive(Default)]
struct Vertex {
    successors: Vec<Node>,
    /// The accesses that use this node as their address.
    accesses: Vec<Access>,
    regions: Regions,
    role: AddressRole,
    /// Whether the node is a source of addresses, regardless of its incoming edges.
    is_root: bool,
    /// Whether the node is the address of an access that may reach global memory.
    is_global_address: bool,
}

pub(super) struct Graph {
    vertices: Vec<Vertex>,
    /// The regions that have yet to be propagated to each node.
    worklist: Vec<(Node, Regions)>,
}

impl Graph {
    pub fn new() -> Self {
        let mut graph = Self { vertices: Vec::new(), worklist: vec![(Node::LOADED, Regions::GLOBAL)] };
        graph.vertices.resize_with(Node::RESERVED_COUNT, Vertex::default);
        // Memory can be written in narrow pieces and read as a whole address.
        graph.vertices.iter_mut().for_each(|vertex| vertex.role = AddressRole::Assembling);
        graph.add_edge(Node::STORED, Node::LOADED);
        graph
    }

    pub fn add_node(&mut self, regions: Regions) -> Node {
        let node = Node(self.vertices.len());
        self.vertices.push(Vertex { is_root: regions != Regions::NONE, ..Vertex::default() });
        self.add_regions(node, regions);
        node
    }

    pub fn add_node_with_role(&mut self, role: AddressRole) -> Node {
        self.vertices.push(Vertex { role, ..Vertex::default() });
        Node(self.vertices.len() - 1)
    }

    /// Returns a node that flows into `to` and has `role`.
    pub fn add_input(&mut self, to: Node, role: AddressRole) -> Node {
        if role == AddressRole::Preserving || role == self.vertices[to.0].role {
            return to;
        }
        let input = self.add_node_with_role(role);
        self.add_edge(input, to);
        input
    }

    pub fn add_regions(&mut self, node: Node, regions: Regions) {
        if regions != Regions::NONE {
            self.worklist.push((node, regions));
        }
    }

    pub fn add_edge(&mut self, from: Node, to: Node) {
        self.vertices[from.0].successors.push(to);
        self.add_regions(to, self.vertices[from.0].regions);
    }

    pub fn add_access(&mut self, direction: Direction, allowed_regions: Regions, address: Node, value: Node) {
        let access = Access { direction, value, allowed_regions };
        self.vertices[address.0].accesses.push(access);
        if allowed_regions.0.is_power_of_two() {
            self.add_access_edges(address, access, allowed_regions);
        }
    }

    pub fn into_uses(mut self) -> NodeUses {
        self.propagate_regions();
        // An address of unknown origin may point into any region that the access allows.
        for address in (0..self.vertices.len()).map(Node) {
            for access in self.vertices[address.0].accesses.clone() {
                if !access.allowed_regions.intersects(self.vertices[address.0].regions) {
                    self.add_access_edges(address, access, access.allowed_regions);
                    if access.direction == Direction::Store
                        && access.allowed_regions.intersects(Regions::GLOBAL)
                    {
                        self.add_edge(Node::LOADED, Node::WRITTEN);
                    }
                }
            }
        }
        self.propagate_regions();

        let mut predecessors = vec![Vec::new(); self.vertices.len()];
        for (from, vertex) in self.vertices.iter().enumerate() {
            vertex.successors.iter().for_each(|to| predecessors[to.0].push(Node(from)));
        }
        NodeUses {
            is_written_through: mark_ancestors(&predecessors, vec![Node::WRITTEN]),
            is_stored: mark_ancestors(&predecessors, vec![Node::STORED]),
            is_base_address: self.find_base_addresses(&predecessors),
            is_global_address: self.vertices.iter().map(|vertex| vertex.is_global_address).collect(),
        }
    }

    /// Marks the nodes whose value may be the base address of a global access.
    fn find_base_addresses(&self, predecessors: &[Vec<Node>]) -> Vec<bool> {
        let get_role = |node: Node| self.vertices[node.0].role;
        let select_nodes = |predicate: &dyn Fn(&Vertex) -> bool| -> Vec<_> {
            (0..self.vertices.len()).filter(|index| predicate(&self.vertices[*index])).map(Node).collect()
        };
        let roots = select_nodes(&|vertex| vertex.is_root || vertex.role == AddressRole::Assembling);
        let has_base = mark_reachable(self.vertices.len(), roots, |node| {
            self.vertices[node.0]
                .successors
                .iter()
                .copied()
                .filter(|next| get_role(*next) != AddressRole::Index)
        });
        let addresses = select_nodes(&|vertex| vertex.is_global_address);
        let is_whole_base = mark_reachable(self.vertices.len(), addresses, |node| {
            predecessors[node.0].iter().copied().filter(|previous| get_role(*previous) != AddressRole::Index)
        });
        // If an address is reassembled, or is computed only from indices, any of its inputs may be the base.
        let reassembled = self.vertices.iter().enumerate().filter(|(index, vertex)| {
            is_whole_base[*index] && vertex.role == AddressRole::Assembling
                || vertex.is_global_address && !has_base[*index]
        });
        let is_part = mark_ancestors(predecessors, reassembled.map(|(index, _)| Node(index)).collect());
        is_whole_base.into_iter().zip(is_part).map(|(is_whole, is_part)| is_whole || is_part).collect()
    }

    fn propagate_regions(&mut self) {
        while let Some((node, regions)) = self.worklist.pop() {
            let vertex = &mut self.vertices[node.0];
            let new_regions = Regions(regions.0 & !vertex.regions.0);
            if new_regions == Regions::NONE {
                continue;
            }
            vertex.regions.0 |= new_regions.0;
            self.worklist.extend(vertex.successors.iter().map(|next| (*next, new_regions)));
            for access in vertex.accesses.clone() {
                // The generic addresses of kernel parameters are inside the window of global memory.
                let aliased_regions = if access.allowed_regions.intersects(Regions::GLOBAL) {
                    Regions::PARAM
                } else {
                    Regions::NONE
                };
                self.add_access_edges(
                    node,
                    access,
                    Regions(new_regions.0 & (access.allowed_regions.0 | aliased_regions.0)),
                );
            }
        }
    }

    /// Adds the edges of an access that reaches `regions`.
    fn add_access_edges(&mut self, address: Node, access: Access, regions: Regions) {
        let region_nodes = [
            (Regions::GLOBAL, Node::LOADED, Node::STORED),
            (Regions::LOCAL, Node::LOCAL, Node::LOCAL),
            (Regions::SHARED, Node::SHARED, Node::SHARED),
            (Regions::PARAM, Node::PARAM, Node::PARAM),
        ];
        for (_, source, sink) in region_nodes.into_iter().filter(|(region, ..)| region.intersects(regions)) {
            match access.direction {
                Direction::Load => self.add_edge(source, access.value),
                Direction::Store => self.add_edge(access.value, sink),
            }
        }
        self.vertices[address.0].is_global_address |= regions.intersects(Regions::GLOBAL);
        if access.direction == Direction::Store && regions.intersects(Regions::GLOBAL) {
            self.add_edge(address, Node::WRITTEN);
        }
    }
}

/// Marks the nodes that have a path to one of `sinks`.
fn mark_ancestors(predecessors: &[Vec<Node>], sinks: Vec<Node>) -> Vec<bool> {
    mark_reachable(predecessors.len(), sinks, |node| predecessors[node.0].iter().copied())
}

fn mark_reachable<I: Iterator<Item = Node>>(
    node_count: usize,
    mut worklist: Vec<Node>,
    get_neighbors: impl Fn(Node) -> I,
) -> Vec<bool> {
    let mut marked = vec![false; node_count];
    while let Some(node) = worklist.pop() {
        if !std::mem::replace(&mut marked[node.0], true) {
            worklist.extend(get_neighbors(node));
        }
    }
    marked
}

/// How the value of each node may be used. Each vector is indexed by node.
pub(super) struct NodeUses {
    is_written_through: Vec<bool>,
    is_stored: Vec<bool>,
    is_base_address: Vec<bool>,
    is_global_address: Vec<bool>,
}

impl NodeUses {
    /// Whether the value of `node` may be the base address of a global access.
    pub fn is_base_address(&self, node: Node) -> bool {
        self.is_base_address[node.0]
    }

    /// Whether the access whose address is `node` may reach global memory.
    pub fn is_global_address(&self, node: Node) -> bool {
        self.is_global_address[node.0]
    }

    pub fn get_use(&self, node: Node) -> PointerUse {
        PointerUse { is_written_through: self.is_written_through[node.0], is_stored: self.is_stored[node.0] }
    }
}

//! Couchbase's built-in roles, and what each lets a user do.

/// Something that a role allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Know that a keyspace exists, and read its settings. Every role gives this where it applies.
    See,
    /// Read and scan items.
    Read,
    /// Create, change and delete items.
    Write,
    /// Read the xattrs whose names start with `_`.
    ReadSystemXattrs,
    /// Change the xattrs whose names start with `_`.
    WriteSystemXattrs,
    /// SQL++ `SELECT`.
    Select,
    /// SQL++ `INSERT`.
    Insert,
    /// SQL++ `UPDATE`.
    Update,
    /// SQL++ `DELETE`.
    Delete,
    /// List indexes.
    ListIndexes,
    /// Create, build and drop indexes.
    ManageIndexes,
    /// Query the `system:` keyspaces.
    ReadSystemCatalog,
    /// Call a scope's functions.
    ExecuteFunctions,
    /// Create and drop a scope's functions.
    ManageFunctions,
    /// Call global functions.
    ExecuteGlobalFunctions,
    /// Create and drop global functions.
    ManageGlobalFunctions,
    /// Take values from a scope's sequences.
    UseSequences,
    /// Create, change and drop a scope's sequences.
    ManageSequences,
    /// `SELECT`, through the analytics service.
    Analyze,
    /// `COPY … TO`, where the server's owner allows it.
    WriteFiles,
    /// Create, change and drop scopes and collections.
    ManageScopes,
    /// Change, flush and drop a bucket.
    ManageBucket,
    /// Create buckets and change the server's settings.
    ManageCluster,
    /// List users, groups and roles.
    ReadUsers,
    /// Create, change and drop users and groups, unless they may themselves read users.
    ManageUsers,
    /// Read the server's metrics.
    ReadMetrics,
    /// Whatever only a full administrator may do.
    Administer,
}

impl Permission {
    /// Every permission.
    pub const ALL: &[Self] = &[
        Self::See,
        Self::Read,
        Self::Write,
        Self::ReadSystemXattrs,
        Self::WriteSystemXattrs,
        Self::Select,
        Self::Insert,
        Self::Update,
        Self::Delete,
        Self::ListIndexes,
        Self::ManageIndexes,
        Self::ReadSystemCatalog,
        Self::ExecuteFunctions,
        Self::ManageFunctions,
        Self::ExecuteGlobalFunctions,
        Self::ManageGlobalFunctions,
        Self::UseSequences,
        Self::ManageSequences,
        Self::Analyze,
        Self::WriteFiles,
        Self::ManageScopes,
        Self::ManageBucket,
        Self::ManageCluster,
        Self::ReadUsers,
        Self::ManageUsers,
        Self::ReadMetrics,
        Self::Administer,
    ];

    pub(super) const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// The narrowest thing that a role can be given on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Only the whole store.
    Store,
    /// A bucket.
    Bucket,
    /// A bucket or a scope.
    Scope,
    /// A bucket, a scope or a collection.
    Collection,
}

/// One of Couchbase's built-in roles.
#[derive(Debug, PartialEq, Eq)]
pub struct Role {
    /// Its name in requests, such as `data_reader`.
    pub id: &'static str,
    /// Its name for people.
    pub title: &'static str,
    /// What it can be given on.
    pub level: Level,
    pub(super) permissions: u32,
}

impl Role {
    /// The role with this id.
    pub fn named(id: &str) -> Option<&'static Self> {
        ROLES.iter().find(|role| role.id == id)
    }

    /// Whether it gives a permission, on whatever it is given on.
    pub fn gives(&self, permission: Permission) -> bool {
        self.permissions & permission.bit() != 0
    }
}

macro_rules! roles {
    ($($id:ident $title:literal $level:ident $permissions:expr;)*) => {
        &[$(Role {
            id: stringify!($id),
            title: $title,
            level: Level::$level,
            permissions: $permissions | Permission::See.bit(),
        }),*]
    };
}

macro_rules! may {
    ($($permission:ident)*) => { 0 $(| Permission::$permission.bit())* };
}

const DATA: u32 = may!(Read Write ReadSystemXattrs WriteSystemXattrs);
const QUERY: u32 = may!(Select Insert Update Delete ListIndexes ManageIndexes);
const ALL_BUT_SECURITY: u32 = !may!(ReadUsers ManageUsers Administer);

/// Every role. Those of services that Settee lacks can be given, so that set-up scripts run unchanged.
pub const ROLES: &[Role] = roles! {
    admin "Full Admin" Store u32::MAX;
    ro_admin "Read-Only Admin" Store may!(ReadUsers ReadMetrics ListIndexes);
    security_admin "Security Admin" Store may!(ReadUsers ReadMetrics);
    ro_security_admin "Read-Only Security Admin" Store may!(ReadUsers ReadMetrics);
    security_admin_local "Local User Security Admin" Store may!(ReadUsers ManageUsers ReadMetrics);
    security_admin_external "External User Security Admin" Store may!(ReadUsers ReadMetrics);
    user_admin_local "Local User Admin" Store may!(ReadUsers ManageUsers ReadMetrics);
    user_admin_external "External User Admin" Store may!(ReadUsers ReadMetrics);
    cluster_admin "Cluster Admin" Store may!(ManageCluster ManageBucket ManageScopes ReadMetrics);
    eventing_admin "Eventing Full Admin" Store ALL_BUT_SECURITY;
    backup_admin "Backup Full Admin" Store ALL_BUT_SECURITY;
    external_stats_reader "External Stats Reader" Store may!(ReadMetrics);
    application_telemetry_writer "Application Telemetry Writer" Store may!();
    bucket_admin "Bucket Admin" Bucket may!(ManageBucket ManageScopes);
    scope_admin "Manage Scopes" Bucket may!(ManageScopes);
    bucket_full_access "Application Access" Bucket DATA | QUERY;
    data_reader "Data Reader" Collection may!(Read);
    data_writer "Data Writer" Collection may!(Write);
    data_dcp_reader "Data DCP Reader" Collection may!(Read ReadSystemXattrs);
    data_monitoring "Data Monitor" Collection may!();
    data_backup "Data Backup & Restore" Bucket DATA | may!(ManageScopes ListIndexes ManageIndexes);
    views_admin "Views Admin" Bucket may!(Read);
    views_reader "Views Reader" Bucket may!(Read);
    query_select "Query Select" Collection may!(Select);
    query_insert "Query Insert" Collection may!(Insert);
    query_update "Query Update" Collection may!(Update);
    query_delete "Query Delete" Collection may!(Delete);
    query_manage_index "Query Manage Index" Collection may!(ListIndexes ManageIndexes);
    query_list_index "Query List Index" Collection may!(ListIndexes);
    query_use_sequential_scans "Query Use Sequential Scans" Collection may!();
    query_system_catalog "Query System Catalog" Store may!(ReadSystemCatalog ListIndexes);
    query_manage_system_catalog "Query Manage System Catalog" Store may!(ReadSystemCatalog ListIndexes);
    query_external_access "Query CURL Access" Store may!(WriteFiles);
    query_manage_global_functions "Manage Global Functions" Store may!(ManageGlobalFunctions);
    query_execute_global_functions "Execute Global Functions" Store may!(ExecuteGlobalFunctions);
    query_manage_functions "Manage Scope Functions" Scope may!(ManageFunctions);
    query_execute_functions "Execute Scope Functions" Scope may!(ExecuteFunctions);
    query_manage_global_external_functions "Manage Global External Functions" Store may!();
    query_execute_global_external_functions "Execute Global External Functions" Store may!();
    query_manage_external_functions "Manage Scope External Functions" Scope may!();
    query_execute_external_functions "Execute Scope External Functions" Scope may!();
    query_manage_sequences "Manage Sequences" Scope may!(ManageSequences);
    query_use_sequences "Use Sequences" Scope may!(UseSequences);
    fts_admin "Search Admin" Bucket may!(Read);
    fts_searcher "Search Reader" Collection may!();
    analytics_reader "Analytics Reader" Store may!(Analyze);
    analytics_admin "Analytics Admin" Store may!();
    analytics_select "Analytics Select" Collection may!(Analyze);
    analytics_manager "Analytics Manager" Bucket may!(Analyze);
    eventing_manage_functions "Manage Scope Functions" Scope may!();
    replication_admin "XDCR Admin" Store may!();
    replication_target "XDCR Inbound" Bucket DATA;
    mobile_sync_gateway "Sync Gateway" Bucket DATA | QUERY;
    sync_gateway_configurator "Sync Gateway Architect" Collection may!();
    sync_gateway_app "Sync Gateway Application" Collection may!();
    sync_gateway_app_ro "Sync Gateway Application Read Only" Collection may!();
    sync_gateway_replicator "Sync Gateway Replicator" Collection may!();
    sync_gateway_dev_ops "Sync Gateway Dev Ops" Store may!(ReadMetrics);
};

# Every function's environment. src/aws/settings.ts reads it.
DASK_AUTOSCALER_DEPLOYMENT: !Sub ${AWS::AccountId}/${DeploymentName}
DASK_AUTOSCALER_REGION: ${self:provider.region}
DASK_AUTOSCALER_TABLE: !If [MakesTable, !Ref Table, !Ref KeptTable]
DASK_AUTOSCALER_BUCKET: !Ref EnvironmentBucket
DASK_AUTOSCALER_SCHEDULE_GROUP: !Ref ScheduleGroup
DASK_AUTOSCALER_SCHEDULE_ROLE_ARN: !GetAtt ScheduleRole.Arn
DASK_AUTOSCALER_RECONCILE_FUNCTION_ARN: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${self:service}-${sls:stage}-reconcile
DASK_AUTOSCALER_LAUNCH_ROLE_ARN: !GetAtt LaunchRole.Arn
DASK_AUTOSCALER_INSTANCE_PROFILE: !Ref WorkerProfile
DASK_AUTOSCALER_LOG_GROUP: !Ref MachineLogGroup
DASK_AUTOSCALER_SUBNETS: ${param:subnets}
DASK_AUTOSCALER_SECURITY_GROUPS: ${param:securityGroups}
DASK_AUTOSCALER_FUNCTION_SECURITY_GROUPS: ${param:functionSecurityGroups}
DASK_AUTOSCALER_DUAL_STACK: ${param:dualStack}
DASK_AUTOSCALER_IMAGE: ${param:image}
DASK_AUTOSCALER_INSTANCE_TYPES: ${param:instanceTypes}
DASK_AUTOSCALER_SECRET_PREFIX: ${param:secretPrefix}
DASK_AUTOSCALER_AUTOSCALING: ${param:autoscaling}
DASK_AUTOSCALER_DEFAULT_WORKERS: ${param:defaultWorkers}
DASK_AUTOSCALER_SYNC_BY_DEFAULT: ${param:syncByDefault}
DASK_AUTOSCALER_DEFAULT_SCHEDULER_WORKER: ${param:defaultSchedulerWorker}
DASK_AUTOSCALER_DEFAULT_SCHEDULER_IDLE_TIMEOUT: ${param:defaultSchedulerIdleTimeout}
DASK_AUTOSCALER_DEFAULT_SCHEDULER_INSTANCE_TYPE: ${param:defaultSchedulerInstanceType}
DASK_AUTOSCALER_MAX_WORKERS: ${param:maxWorkers}
DASK_AUTOSCALER_MAX_CLUSTER_MEMORY: ${param:maxClusterMemory}
DASK_AUTOSCALER_MIN_WORKER_MEMORY: ${param:minWorkerMemory}
DASK_AUTOSCALER_MAX_WORKER_MEMORY: ${param:maxWorkerMemory}
DASK_AUTOSCALER_MAX_WORKER_THREADS: ${param:maxWorkerThreads}
DASK_AUTOSCALER_MAX_CLUSTERS: ${param:maxClusters}
DASK_AUTOSCALER_MAX_MACHINES: ${param:maxMachines}
DASK_AUTOSCALER_PRICES: ${param:prices}
DASK_AUTOSCALER_ALLOWED_INSTANCE_TYPES: ${param:allowedInstanceTypes}
DASK_AUTOSCALER_ALLOWED_AMIS: ${param:allowedAmis}
DASK_AUTOSCALER_ALLOWED_SUBNETS: ${param:allowedSubnets}
DASK_AUTOSCALER_ALLOWED_SECURITY_GROUPS: ${param:allowedSecurityGroups}
DASK_AUTOSCALER_ALLOWED_INSTANCE_PROFILES: ${param:allowedInstanceProfiles}
DASK_AUTOSCALER_ALLOWED_LAUNCH_TEMPLATES: ${param:allowedLaunchTemplates}
DASK_AUTOSCALER_ALLOWED_ROLES: ${param:allowedRoles}
DASK_AUTOSCALER_ALLOWED_REGIONS: ${param:allowedRegions}
DASK_AUTOSCALER_ALLOWED_SCHEDULER_RANGES: ${param:allowedSchedulerRanges}

service: dask-autoscaler
configValidationMode: error

# Add a section for your stage beside `default`, or pass --param="name=value".
# docs/guides/deploy.md and docs/reference/limits.md explain each. A list is written with commas, and "" is not set.
params:
  default:
    # The network. These three are the exports of infra/quick-start.yml.
    subnets: !ImportValue dask-autoscaler-network-Subnets
    securityGroups: !ImportValue dask-autoscaler-network-ClusterSecurityGroup
    functionSecurityGroups: !ImportValue dask-autoscaler-network-FunctionSecurityGroup
    dualStack: "false"
    # Machines
    image: ghcr.io/dask/dask:latest
    instanceTypes: m7i.xlarge
    secretPrefix: dask-autoscaler/
    workerBucket: ""
    workerPolicies: ""
    launchPolicies: ""
    passableRoles: ""
    # Limits
    autoscaling: "true"
    defaultWorkers: ""
    syncByDefault: ""
    defaultSchedulerWorker: ""
    defaultSchedulerIdleTimeout: ""
    defaultSchedulerInstanceType: ""
    maxWorkers: ""
    maxClusterMemory: ""
    minWorkerMemory: ""
    maxWorkerMemory: ""
    maxWorkerThreads: ""
    maxClusters: ""
    maxMachines: ""
    prices: ""
    allowedInstanceTypes: ""
    allowedAmis: ""
    allowedSubnets: ""
    allowedSecurityGroups: ""
    allowedInstanceProfiles: ""
    allowedLaunchTemplates: ""
    allowedRoles: ""
    allowedRegions: ""
    allowedSchedulerRanges: ""
    # Operations
    alarmTopic: ""
    logRetentionDays: 30
    requestsPerSecond: 50
    requestBurst: 100
    keptTable: ""
    # `npm run setup` sets this one, and `npm run deploy` keeps it.
    savedSettings: ""

custom:
  # Roles are global, so their names hold the region.
  name: ${self:service}-${sls:stage}-${self:provider.region}

provider:
  name: aws
  stage: prod
  region: ${opt:region, env:AWS_REGION, 'us-east-1'}
  runtime: nodejs24.x
  architecture: arm64
  memorySize: 256
  versionFunctions: false
  logRetentionInDays: ${param:logRetentionDays}
  environment: ${file(infra/environment.yml)}

plugins:
  - ./infra/plugin.cjs

package:
  individually: true

functions:
  policy:
    description: Serves the HTTP API
    handler: index.handler
    package: { artifact: dist/functions/policy.zip }
    role: PolicyRole
    memorySize: 512
    timeout: 28
    events:
      # IAM judges the real method and path of each call, so one route is as fine-grained as many.
      - httpApi:
          method: "*"
          path: /v1/{route+}
          authorizer: { type: aws_iam }

  reconcile:
    description: Scales one cluster until its successor takes over
    handler: index.handler
    package: { artifact: dist/functions/reconcile.zip }
    role: ReconcileRole
    timeout: 180
    # The next minute's run is the retry.
    maximumRetryAttempts: 0
    maximumEventAge: 60
    vpc:
      # Split at commas, once any spaces are out.
      subnetIds: !Split [",", !Join ["", !Split [" ", "${param:subnets}"]]]
      securityGroupIds: !Split [",", !Join ["", !Split [" ", "${param:functionSecurityGroups}"]]]
      ipv6AllowedForDualStack: ${strToBool(${param:dualStack})}

  sweep:
    description: Ends stray machines, and mends schedules and stalled deletes
    handler: index.handler
    package: { artifact: dist/functions/sweep.zip }
    role: SweepRole
    timeout: 240
    maximumRetryAttempts: 0
    maximumEventAge: 60
    events:
      - schedule: rate(5 minutes)

  interruption:
    description: Has a spot machine drained and replaced when EC2 gives notice
    handler: index.handler
    package: { artifact: dist/functions/interruption.zip }
    role: InterruptionRole
    timeout: 30
    # The machine is gone by then.
    maximumEventAge: 120
    events:
      - eventBridge:
          pattern: &notice
            source: [aws.ec2]
            detail-type: [EC2 Spot Instance Interruption Warning]
      - eventBridge:
          eventBus: !Ref NoticeBus
          pattern: *notice

  guard:
    description: Refuses to let the stack be removed while machines run
    handler: index.handler
    package: { artifact: dist/functions/guard.zip }
    role: GuardRole
    timeout: 120

resources:
  - ${file(infra/machine-roles.yml)}
  - ${file(infra/connect-access.yml)}
  - ${file(infra/function-roles.yml)}
  - ${file(infra/service.yml)}
  - ${file(infra/bucket.yml)}
  - ${file(infra/alarms.yml)}
  - Description: dask-autoscaler, a serverless autoscaler for Dask clusters
    Parameters:
      DeploymentName: { Default: "${self:custom.name}" }
      SecretPrefix: { Default: "${param:secretPrefix}" }
      WorkerBucket: { Default: "${param:workerBucket}" }
      WorkerPolicies: { Default: "${param:workerPolicies}" }
      LaunchPolicies: { Default: "${param:launchPolicies}" }
      PassableRoles: { Default: "${param:passableRoles}" }
